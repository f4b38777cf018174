// RUN: pypto-opt %s --split-input-file --verify-diagnostics

vf.func @f(%x: !vf.ptr<fp32>, %y: !vf.ptr<fp16>) {
  %m = vf.create_mask
  %a = vf.load_align %x
  %b = vf.load_align %y
  // expected-error @+1 {{vf.add: the dtypes differ: `src0` is fp32, `src1` is fp16}}
  %c = vf.add %a, %b, %m
}

// -----

vf.func @f(%x: !vf.ptr<fp32>) {
  %m = vf.create_mask
  %a = vf.load_align %x
  // expected-error @+1 {{vf.add: `target` goes with mode = MERGING}}
  %c = vf.add %a, %a, %m, mode = MERGING
}

// -----

vf.func @f(%x: !vf.ptr<hf8>) {
  %m = vf.create_mask
  %a = vf.load_align %x
  // expected-error @+1 {{vf.mul has no hf8 form}}
  %c = vf.mul %a, %a, %m
}

// -----

vf.func @f(%x: !vf.ptr<fp32>) {
  %a = vf.load_align %x
  // expected-error @+1 {{vf.store_align: two sources go with an INTLV `dist`}}
  vf.store_align %x, %a, dist = INTLV
}

// -----

vf.func @f(%s: f32) {
  // expected-error @+1 {{a scalar does not say what the lanes are}}
  %a = vf.full %s
}

// -----

// expected-error @+1 {{vf.func: pipe.barrier cannot run in a vector function}}
vf.func @f() {
  pipe.barrier ALL
}

// -----

system.kernel @k() {
  // expected-error @+1 {{vf.create_mask works on registers; move it into a vf.func}}
  %m = vf.create_mask
}

// -----

system.kernel @k() {
  // expected-error @+1 {{vf.call: there is no vf.func @missing}}
  vf.call @missing, []
}

// -----

vf.func @f(%x: !vf.ptr<fp32>) {}
system.kernel @k(%n: index) {
  // expected-error @+1 {{vf.call: @f takes (!vf.ptr<fp32>)}}
  vf.call @f, [%n]
}
