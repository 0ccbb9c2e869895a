name: Qwen/Qwen3-8B
