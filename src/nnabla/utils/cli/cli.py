"""The program `nnabla_cli`."""

from nevel.cli.app import exit_with_status as main
from nevel.cli.calls import version_command

if __name__ == "__main__":
    main()
