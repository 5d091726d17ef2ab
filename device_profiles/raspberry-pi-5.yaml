name: raspberry-pi-5
evidence: fitted
source: federated-embedded-vision
seconds_per: {conv_flops: 2.636e-11, matmul_flops: 9.588e-12, grouped_conv_flops: 1.099e-09, dense_bytes: 0.0, grouped_conv_bytes: 1.851e-09, other_bytes: 5.592e-10, operators: 0.0004899}
