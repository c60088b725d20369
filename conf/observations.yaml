# Defaults of the methods that fit a model to data.
group: []
shared: []
loss: squared
cluster: null
weights: null
sigma: null
normalize: null
ecx: [10, 90]
absolute_response: null
