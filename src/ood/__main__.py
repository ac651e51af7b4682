from ood.cli import main

main()
