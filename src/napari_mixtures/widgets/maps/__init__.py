"""The Ultrasound maps dock."""
