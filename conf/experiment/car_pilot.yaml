# @package _global_
# CAR's pilot: a text model reads OCR text, and reasons above the 75th percentile of PPL. For rationales, set a teacher.
defaults:
  - override /model: qwen2_5_0_5b
  - override /data: [docvqa, chartqa, cord, funsd, infovqa, visualmrc, sroie, poie]
  - override /router: quantile
name: car_pilot
modes: [short, long]
limits: {short: 128}
data:
  ocr: true
  out_of_domain: [infovqa, visualmrc, sroie, poie] # the paper names the first and the last
trainer: {devices: auto}
