# Defaults of the methods that fit a model to data.
group: []
shared: []
likelihood: normal
df: 4
trials: null
noise: auto
loss: squared
cluster: null
random: {}
weights: null
sigma: null
normalize: null
ecx: [10, 90]
bmd: []
absolute_response: null
