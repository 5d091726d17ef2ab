name: jetson-nano
evidence: scaled from jetson-tx2
source: jetson-inference
seconds_per: {conv_flops: 4.146e-12, matmul_flops: 4.146e-12, grouped_conv_flops: 1.69e-10, dense_bytes: 6.239e-10, grouped_conv_bytes: 3.776e-10, other_bytes: 0.0, operators: 0.0001771}
