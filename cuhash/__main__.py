import sys

from cuhash._cli import main

sys.exit(main())
