// Trees fold without this. It adds the buttons above them.
for (const tools of document.querySelectorAll(".tools")) {
  const tree = tools.closest(".tree"), box = tools.querySelector("input"), status = tools.querySelector("output");
  tools.hidden = false;
  for (const button of tools.querySelectorAll("button")) {
    button.onclick = () => tree.querySelectorAll("details").forEach((fold, index) => {
      fold.open = button.value === "open" || !index;
    });
  }
  box.onchange = () => {
    tree.querySelector(".found")?.classList.remove("found");
    const cell = [...tree.querySelectorAll(".rule")].find(cell => cell.textContent === box.value.trim());
    status.textContent = cell || !box.value ? "" : "This page has no such rule.";
    if (!cell) return;
    for (let fold = cell.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
    cell.parentElement.classList.add("found");
    cell.scrollIntoView({block: "center"});
  };
}
