from tallyml.cli.main import main

main()
