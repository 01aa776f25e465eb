import sys

from unforge.interfaces.cli.main import main

sys.exit(main())
