"""C4.5 (Quinlan, 1993), as Weka's J48 has it: what it does to a tree after growing it."""
