"""What measures and writes the published figures. The Makefile runs these."""
