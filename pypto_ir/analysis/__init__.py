"""What passes need to know about a kernel: which memory its values name, and which accesses conflict."""
