import sys

from cuhash._api._cli import main

sys.exit(main())
