from .jobs import Job as Job
from .jobs import Search as Search
from .launch import BuildFailed as BuildFailed
from .launch import build as build
from .options import BuildOptions as BuildOptions
from .upkeep import build_status as build_status
from .upkeep import clean as clean
