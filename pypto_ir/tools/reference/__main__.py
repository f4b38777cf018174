import sys

from pypto_ir.tools.reference import main

sys.exit(main())
