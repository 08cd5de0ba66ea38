"""From a pile of photographs to panoramas, one module for each stage. `stitching` reads as the pipeline."""
