"""Diagonal loading of a covariance: the rules that choose it.

With `S = Σ z z^H` over M snapshots, the loaded covariance is `S / M + λ I`. The rules work with
`γ = M λ`, in units of S's largest eigenvalue.
"""
