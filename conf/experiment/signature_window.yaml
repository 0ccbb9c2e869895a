# @package _global_
# Section 6.1: every window is read from the same 200-token probe.
defaults:
  - token_signature
name: signature_window
limits: {probe: 200}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      window: 10,20,50,100,200
