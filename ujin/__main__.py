from ujin.cli import main

main()
