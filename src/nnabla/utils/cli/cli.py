"""The program `nnabla_cli`."""

from nevel.cli.app import exit_with_status as main

if __name__ == "__main__":
    main()
