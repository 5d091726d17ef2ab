name: jetson-tx2
evidence: fitted
source: perf4sight
seconds_per: {conv_flops: 1.502e-12, matmul_flops: 1.502e-12, grouped_conv_flops: 6.122e-11, dense_bytes: 2.26e-10, grouped_conv_bytes: 1.368e-10, other_bytes: 0.0, operators: 6.414e-05}
