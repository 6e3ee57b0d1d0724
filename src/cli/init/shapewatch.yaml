# The daemon's own settings. Every key is optional, and an edit needs no restart.

# The environment of calls and probes that name none.
env: ${SHAPEWATCH_ENV:-production}

# Where people reach this daemon, for the links in alerts.
# url: https://shapewatch.example.com

# Detection, by tool name or by a pattern with `*`. The defaults suit most tools.
# tools:
#   "lookup_*":
#     ignore: [$.debug]           # leave out, with everything below it
#     maps: [$.stock_by_site]     # an object whose keys are data
#     required: [$.quantity]      # missing is a change, whatever the baseline says
#     optional: [$.warehouse]     # may be missing or null
