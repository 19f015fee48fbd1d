from tbdask.cli import main

main()
