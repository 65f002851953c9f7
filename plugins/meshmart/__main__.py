from meshmart.cli import main

main()
