"""What is particular to ultrasound: RF lines, and vessels in IVUS."""
