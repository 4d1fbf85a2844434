image:
  metadata:
    dims: [2, 3]
    channels: 2
    scale: [1, 0.5]
    layout: hwc
  front:
  back:
NEXT
image:
  metadata: {pack: samples, transpose: chw}
