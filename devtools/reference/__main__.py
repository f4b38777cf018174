import sys

from devtools.reference import main

sys.exit(main())
