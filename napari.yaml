name: napari-mixtures
display_name: Mixtures
visibility: public
categories: [Segmentation, Annotation, Measurement, Image Processing, IO]
on_activate: napari_mixtures.widgets.loading:activate
contributions:
  commands:
    - id: napari-mixtures.segment
      title: Segment with a mixture model
      python_name: napari_mixtures.widgets.docks.segment.dock:SegmentDock
    - id: napari-mixtures.project
      title: Paint, review and measure a whole experiment
      python_name: napari_mixtures.widgets.docks.project.dock:ProjectDock
    - id: napari-mixtures.despeckle
      title: Despeckle an ultrasound image
      python_name: napari_mixtures.widgets.docks.despeckle.dock:DespeckleDock
    - id: napari-mixtures.spectral
      title: Classify materials by their spectra
      python_name: napari_mixtures.widgets.docks.spectral.dock:SpectralDock
    - id: napari-mixtures.compare
      title: Compare mixture models
      python_name: napari_mixtures.widgets.docks.compare.dock:CompareDock
    - id: napari-mixtures.maps
      title: Make an image from RF lines, and map its statistics or spectra
      python_name: napari_mixtures.widgets.docks.maps.dock:MapsDock
    - id: napari-mixtures.sample.rf
      title: Open the simulated IVUS RF lines
      python_name: napari_mixtures.widgets.docks.maps.rf_layers:sample
    - id: napari-mixtures.measure
      title: Measure classes and objects
      python_name: napari_mixtures.widgets.docks.measure.dock:MeasureDock
    - id: napari-mixtures.vessel
      title: Trace and report an IVUS pullback
      python_name: napari_mixtures.widgets.docks.vessel.dock:VesselDock
    - id: napari-mixtures.sample.heartbeat
      title: Open the simulated IVUS pullback with a heartbeat
      python_name: napari_mixtures.widgets.docks.vessel.study:sample
    - id: napari-mixtures.sample.pullback
      title: Open the simulated IVUS pullback
      python_name: napari_mixtures.widgets.sample_menu:pullback
    - id: napari-mixtures.sample.nuclei
      title: Open the simulated nuclei
      python_name: napari_mixtures.widgets.sample_menu:nuclei
    - id: napari-mixtures.sample.crowded
      title: Open the simulated crowded cells
      python_name: napari_mixtures.widgets.sample_menu:crowded
    - id: napari-mixtures.sample.brain
      title: Open the simulated brain in T1 and FLAIR
      python_name: napari_mixtures.widgets.sample_menu:brain
    - id: napari-mixtures.sample.heart
      title: Open the heart cine
      python_name: napari_mixtures.widgets.sample_menu:heart
    - id: napari-mixtures.sample.doppler
      title: Open the lymph node Doppler
      python_name: napari_mixtures.widgets.sample_menu:doppler
    - id: napari-mixtures.sample.histology
      title: Open the histology image
      python_name: napari_mixtures.widgets.sample_menu:histology
    - id: napari-mixtures.sample.coast
      title: Open the simulated polar coast
      python_name: napari_mixtures.widgets.docks.spectral.reference_layers:coast
    - id: napari-mixtures.read
      title: Open a scan lazily
      python_name: napari_mixtures.widgets.files:get_reader
    - id: napari-mixtures.read.outlines
      title: Open ImageJ's or QuPath's outlines on an image
      python_name: napari_mixtures.widgets.outline_files:get_reader
    - id: napari-mixtures.write.zarr
      title: Save layers as OME-Zarr
      python_name: napari_mixtures.widgets.saving:write_layers
    - id: napari-mixtures.write.image
      title: Save an image
      python_name: napari_mixtures.widgets.saving:write_layer
    - id: napari-mixtures.write.labels
      title: Save labels
      python_name: napari_mixtures.widgets.saving:write_layer
  readers:
    - command: napari-mixtures.read
      accepts_directories: true
      # Not PNG, JPEG, BMP or .npy: they hold no geometry, and napari would ask which reader to use.
      filename_patterns:
        ["*.dcm", "*.dicom", "*.ima", "*.tif", "*.tiff", "*.btf", "*.zarr", "*.nii", "*.nii.gz",
         "*.mat", "*.mha", "*.mhd", "*.nrrd", "*.nhdr", "*.h5", "*.hdf5", "*.hdf", "*.svs", "*.rf",
         "*.czi", "*.lif", "*.nd2", "*.avi", "*.mp4", "*.mov"]
    - command: napari-mixtures.read.outlines
      filename_patterns: ["*.roi", "*.zip", "*.geojson"]
  writers:
    - command: napari-mixtures.write.zarr
      display_name: OME-Zarr
      layer_types: [image*, labels*]
      filename_extensions: [.ome.zarr, .zarr]
    - command: napari-mixtures.write.image
      display_name: OME-TIFF or NIfTI
      layer_types: [image]
      filename_extensions: [.ome.tif, .ome.tiff, .nii.gz, .nii]
    - command: napari-mixtures.write.labels
      display_name: OME-TIFF or NIfTI
      layer_types: [labels]
      filename_extensions: [.ome.tif, .ome.tiff, .nii.gz, .nii]
  widgets:
    - command: napari-mixtures.segment
      display_name: Segment
    - command: napari-mixtures.measure
      display_name: Measure
    - command: napari-mixtures.project
      display_name: Project
    - command: napari-mixtures.vessel
      display_name: Vessel
    - command: napari-mixtures.despeckle
      display_name: Despeckle
    - command: napari-mixtures.maps
      display_name: Ultrasound maps
    - command: napari-mixtures.spectral
      display_name: Spectral classes
    - command: napari-mixtures.compare
      display_name: Compare models
  menus:
    napari/layers/filter:
      - command: napari-mixtures.despeckle
    napari/layers/measure:
      - command: napari-mixtures.measure
      - command: napari-mixtures.vessel
      - command: napari-mixtures.maps
    napari/layers/segment:
      - command: napari-mixtures.segment
  sample_data:
    - command: napari-mixtures.sample.nuclei
      key: nuclei
      display_name: Nuclei (simulated)
    - command: napari-mixtures.sample.crowded
      key: crowded
      display_name: Crowded cells (simulated)
    - command: napari-mixtures.sample.brain
      key: brain
      display_name: Brain in T1 and FLAIR (simulated)
    - command: napari-mixtures.sample.pullback
      key: pullback
      display_name: IVUS pullback (simulated)
    - command: napari-mixtures.sample.heartbeat
      key: heartbeat
      display_name: IVUS pullback with a heartbeat (simulated)
    - command: napari-mixtures.sample.rf
      key: rf
      display_name: IVUS RF lines (simulated)
    - command: napari-mixtures.sample.heart
      key: heart
      display_name: Heart cine (ultrasound)
    - command: napari-mixtures.sample.doppler
      key: doppler
      display_name: Lymph node (power Doppler)
    - command: napari-mixtures.sample.histology
      key: histology
      display_name: Histology (DAB and haematoxylin)
    - command: napari-mixtures.sample.coast
      key: coast
      display_name: Ice, snow, water and land (simulated)
