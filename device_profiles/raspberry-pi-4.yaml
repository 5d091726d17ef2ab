name: raspberry-pi-4
evidence: fitted
source: federated-embedded-vision
seconds_per: {conv_flops: 5.995e-11, matmul_flops: 2.66e-11, grouped_conv_flops: 1.837e-09, dense_bytes: 0.0, grouped_conv_bytes: 5.976e-09, other_bytes: 9.024e-10, operators: 0.0008781}
