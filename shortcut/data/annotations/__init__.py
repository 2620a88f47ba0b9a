"""Read and write the annotations of detection and segmentation datasets."""
