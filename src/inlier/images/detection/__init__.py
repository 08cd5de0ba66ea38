"""From a picture to a measurement: pupils, lane lines, round things and elongated ones."""
