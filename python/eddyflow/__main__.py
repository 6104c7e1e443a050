from eddyflow._cli.main import main

main()
