from oodgate.cli import main

main()
