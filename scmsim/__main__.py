from scmsim.cli import main

main()
