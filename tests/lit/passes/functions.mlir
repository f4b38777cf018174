// RUN: pypto-opt %s -p legalize-kernel,legalize-kernel --split-input-file --verify-diagnostics | filecheck %s

// Host code stays as it is, with what it calls. A function of scalars that nothing calls is a kernel.
// CHECK:      func.func @host(%t: tensor<4xf32>) -> tensor<4xf32> {
// CHECK:      func.func @main() {
// CHECK-NEXT:   func.call @log()
// CHECK:      func.func @log() {
// CHECK:      system.kernel @idle(%n: index)
// CHECK:      system.kernel @hidden(%x: !tile.tensor<8xfp32>) {{.*}} attributes {my.tag}
func.func @host(%t: tensor<4xf32>) -> tensor<4xf32> {
  func.return %t : tensor<4xf32>
}
func.func @main() {
  func.call @log() : () -> ()
  func.return
}
func.func @log() {
  func.return
}
func.func @idle(%n: index) {
  func.return
}
func.func private @hidden(%x: !tile.tensor<8xfp32>) attributes {my.tag} {
  func.return
}

// -----

// A helper goes once it is inlined, unless the host calls it too. With a setting, it is a kernel as well.
// CHECK-LABEL: func.func private @twice
// CHECK-NOT:   @drain
// CHECK:       system.kernel @both()
// CHECK:       system.kernel @caller(%n: index)
// CHECK-NEXT:    arith.addi %n, %n
// CHECK-NEXT:    pipe.barrier V
// CHECK-NEXT:  }
func.func private @twice(%n: index) -> index {
  %m = arith.addi %n, %n : index
  func.return %m : index
}
func.func @drain() {
  pipe.barrier V
  func.return
}
func.func @both() attributes {sync = "complete"} {
  func.call @drain() : () -> ()
  func.return
}
system.kernel @caller(%n: index) {
  %m = func.call @twice(%n) : (index) -> index
  func.call @both() : () -> ()
}
func.func @host(%n: index) -> index {
  %m = func.call @twice(%n) : (index) -> index
  func.return %m : index
}

// -----

func.func private @drain() {
  // expected-error @+1 {{the vector core has no M pipe}}
  pipe.barrier M
  func.return
}
system.kernel @call_site() kind = vector {
  // expected-note @+1 {{called from}}
  func.call @drain() : () -> ()
}

// -----

func.func @ping(%x: !tile.tensor<8xfp32>) {
  func.call @pong(%x) : (!tile.tensor<8xfp32>) -> ()
  func.return
}
func.func private @pong(%x: !tile.tensor<8xfp32>) {
  // expected-error @+1 {{this call of @ping is recursive}}
  func.call @ping(%x) : (!tile.tensor<8xfp32>) -> ()
  func.return
}

// -----

func.func @device() attributes {sync = "complete"} {
  func.return
}
// expected-error @+1 {{the host function @host calls @device, which is device code}}
func.func @host(%t: tensor<4xf32>) {
  func.call @device() : () -> ()
  func.return
}

// -----

// expected-error @+1 {{no setting `auto_sync` or `multibuffer`; did you mean `sync = "complete"` and `multi_buffer`?}}
func.func @misspelt(%x: !tile.tensor<8xfp32>) attributes {auto_sync = true, multibuffer = 2} {
  func.return
}

// -----

// expected-error @+1 {{"auto" is not a valid `sync`; use keep, complete, replace}}
func.func @wrong_value() attributes {sync = "auto"} {
  func.return
}

// -----

func.func @k(%x: !tile.tensor<8xfp32>, %n: index) {
  // expected-error @+1 {{affine.for cannot step by 0}}
  affine.for %i = 0 to %n step 0 {
  }
  func.return
}
