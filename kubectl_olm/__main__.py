from kubectl_olm.cli.main import main

main()
