"""Ultrasound: images from radio-frequency lines, quantitative maps, and IVUS vessel tracing."""
