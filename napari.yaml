name: napari-mixtures
display_name: Mixtures
visibility: public
categories: [Segmentation, Image Processing, Measurement]
contributions:
  commands:
    - id: napari-mixtures.segment
      title: Segment with a mixture model
      python_name: napari_mixtures.widgets.segment:SegmentDock
    - id: napari-mixtures.sample.pullback
      title: Open the simulated IVUS pullback
      python_name: napari_mixtures.widgets.samples:pullback
    - id: napari-mixtures.sample.heart
      title: Open the heart cine
      python_name: napari_mixtures.widgets.samples:heart
    - id: napari-mixtures.sample.doppler
      title: Open the lymph node Doppler
      python_name: napari_mixtures.widgets.samples:doppler
    - id: napari-mixtures.sample.histology
      title: Open the histology image
      python_name: napari_mixtures.widgets.samples:histology
  widgets:
    - command: napari-mixtures.segment
      display_name: Segment
  menus:
    napari/layers/segment:
      - command: napari-mixtures.segment
  sample_data:
    - command: napari-mixtures.sample.pullback
      key: pullback
      display_name: IVUS pullback (simulated)
    - command: napari-mixtures.sample.heart
      key: heart
      display_name: Heart cine (ultrasound)
    - command: napari-mixtures.sample.doppler
      key: doppler
      display_name: Lymph node (power Doppler)
    - command: napari-mixtures.sample.histology
      key: histology
      display_name: Histology (DAB and haematoxylin)
