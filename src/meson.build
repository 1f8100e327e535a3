# The sources by folder, from the bottom layer up.
folders = {
  'base': [
    'blob', 'buf', 'error', 'idset', 'map', 'mem', 'strv', 'words',
  ],
  'wire': [
    'layout', 'msg', 'procs',
  ],
  'os': [
    'backtrace', 'copies', 'files', 'folder', 'keeper', 'loop', 'oom', 'orphans', 'pipes', 'procfs', 'program',
    'pulse', 'reaper', 'spawner', 'stack', 'worker',
  ],
  'plan': [
    'advice', 'allocation', 'bind', 'deal', 'gpus', 'hostfile', 'hostlist', 'names', 'number', 'pin', 'place',
    'policy', 'ranges', 'rankfile', 'share', 'slotlist', 'spawn', 'text', 'topology',
  ],
  'overlay': [
    'branch', 'fan', 'frame', 'muster', 'pace', 'post', 'rehome', 'root', 'stream', 'tether', 'throttle', 'vigil',
  ],
  'pmi': [
    'client', 'codec', 'commands', 'mapping', 'server', 'space', 'spawn', 'waits',
  ],
  'node': [
    'env', 'inherit', 'input', 'lines', 'node', 'output', 'outside', 'signals',
  ],
  'exchange': [
    'exchange', 'fetches', 'notices', 'queries', 'registry', 'rounds', 'state',
  ],
  'head': [
    'absence', 'announce', 'cause', 'children', 'head', 'job', 'lineup', 'queue', 'roster', 'status', 'stop',
    'timeline', 'traffic', 'verdict', 'watch', 'world',
  ],
  'net': [
    'address', 'dialer', 'door', 'handshake', 'link', 'tls',
  ],
  'launch': [
    'agent', 'briefing', 'child', 'diagnosis', 'grant', 'remote', 'slurm', 'starter', 'step', 'suspension',
  ],
  'pmix': [
    'calls', 'choice', 'collectives', 'conduit', 'control', 'elf', 'environment', 'events', 'frames', 'gates',
    'gets', 'groups', 'jobdata', 'library', 'linkage', 'links', 'modex', 'names', 'peers', 'port', 'queries',
    'resolve', 'server', 'service', 'spawn', 'thrift', 'values', 'worlds',
  ],
  'control': [
    'channel', 'lobby', 'records', 'report', 'state_dir',
  ],
  'daemon': [
    'boot', 'fabric', 'gate', 'host', 'host_examine', 'host_inspect', 'host_job', 'host_pmi', 'host_preload',
    'host_rank', 'host_spawn', 'host_stream', 'host_world', 'node_main', 'pool', 'relay', 'uplink',
  ],
  'client': [
    'console', 'feeder', 'floor', 'interrupts', 'outlet', 'preload', 'runner', 'say', 'session', 'style',
  ],
  'options': [
    'choose_hosts', 'command', 'dialect', 'exports', 'finish', 'help', 'labels', 'option', 'option_calls',
    'option_table', 'parameters', 'parse', 'request',
  ],
  'cli': [
    'batch', 'batch_file', 'batch_log', 'daemon', 'doctor', 'kill', 'map', 'pool', 'ps', 'run', 'serve', 'survey',
    'table', 'visit', 'wait',
  ],
}

sources = []
foreach folder, names : folders
  foreach name : names
    sources += files(folder / name + '.c')
  endforeach
endforeach
