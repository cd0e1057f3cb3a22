# A file with one job needs no id: this one is called "disk".

source:
  command: {argv: [df, -P, /]}
transforms:
  - regex: {pattern: '(\d+)%', group: 1}
  - template: {template: "The disk is {extracted[0]}% full"}
sinks:
  - use: parts/hook.yaml
schedule: {cron: "0 8 * * 1-5", timezone: Europe/Paris}
