# Give model.name. https://openrouter.ai/docs/use-cases/reasoning-tokens
base_url: https://openrouter.ai/api/v1
api_key_env: OPENROUTER_API_KEY
max_spend: 2000000
think_off: [{ reasoning: { enabled: false } }, { reasoning: { effort: minimal } }]
think_on: [{ reasoning: { enabled: true } }]
think_effort: [{ reasoning: { effort: "{effort}" } }]
