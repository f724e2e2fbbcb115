"""Pretrained networks. Other packages use them only through `Extractor`."""

from skvision.backbones._backbone import Backbone as Backbone
from skvision.backbones._dinov2 import dinov2 as dinov2
from skvision.backbones._extractor import (
    BATCH as BATCH,
    Extractor as Extractor,
    OutputName as OutputName,
    Regions as Regions,
    Run as Run,
    Stages as Stages,
    Tiles as Tiles,
    scales_of as scales_of,
    standardize as standardize,
    statistics_of as statistics_of,
)
from skvision.backbones._graph import GraphExtractor as GraphExtractor
from skvision.backbones._graph_file import (
    check_graph_size as check_graph_size,
    check_provider as check_provider,
    checked_graph as checked_graph,
    messages_in as messages_in,
    session_for as session_for,
)
from skvision.backbones._graph_loading import (
    LoadedGraph as LoadedGraph,
    graph_key as graph_key,
    is_graph as is_graph,
    is_hub_name as is_hub_name,
    is_onnx_file as is_onnx_file,
    load_graph as load_graph,
)
from skvision.backbones._layered import LayeredExtractor as LayeredExtractor
from skvision.backbones._precision import Precision as Precision, in_precision as in_precision
from skvision.backbones._preprocessing import (
    Preprocessing as Preprocessing,
    placement as placement,
    with_resize_mode as with_resize_mode,
)
from skvision.backbones._resnet import resnet as resnet
from skvision.backbones._table import (
    BACKBONES as BACKBONES,
    check_backbone as check_backbone,
    load_backbone as load_backbone,
)
