import os

# Otherwise the commands turn a fault of ours into one line and status 1, which a test could take for a refusal.
os.environ["PYPTO_IR_TRACEBACK"] = "1"
