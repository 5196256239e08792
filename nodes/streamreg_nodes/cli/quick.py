"""The commands that need no config. Each imports its job late, so that `--help` is quick."""

from streamreg_nodes.cli.beamform import beamform
from streamreg_nodes.cli.forecast import forecast
from streamreg_nodes.cli.record import record
from streamreg_nodes.cli.regress import regress
from streamreg_nodes.cli.track import track

COMMANDS = (track, forecast, regress, beamform, record)
