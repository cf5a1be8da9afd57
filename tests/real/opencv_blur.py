import cv2
import numpy as np

image = cv2.UMat(np.arange(512 * 512, dtype=np.uint8).reshape(512, 512))
for _ in range(5):
    image = cv2.add(cv2.GaussianBlur(image, (5, 5), 1), image)
print(image.get().sum())
