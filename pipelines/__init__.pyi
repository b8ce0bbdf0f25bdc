from .jobs import Job as Job
from .jobs import Search as Search
from .launch import BuildFailed as BuildFailed
from .launch import build as build
from .launch import build_status as build_status
from .launch import clean as clean
from .options import BuildOptions as BuildOptions
