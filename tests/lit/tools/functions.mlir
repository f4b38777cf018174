// A single pass takes a func.func for a kernel, in every tool.
// RUN: pypto-opt %s -p plan-memory | filecheck %s
// RUN: xdsl-opt %s -p plan-memory | filecheck %s
// RUN: pypto-opt %s -p 'multi-buffer{count=1},plan-memory' | filecheck %s
// RUN: not pypto-opt %s -p insert-sync 2>&1 | filecheck %s --check-prefix EARLY
// RUN: not pypto-opt %s -p 'verify-sync{inserted_only=true}' 2>&1 | filecheck %s --check-prefix EARLY
// RUN: pypto-opt %s -p verify-sync | filecheck %s --check-prefix KEPT
// RUN: xdsl-opt %s -p cse | filecheck %s --check-prefix KEPT

// CHECK: system.kernel @copy
// CHECK: tile.make addr = 0
// EARLY: error: {{.*}}; run {{.*}} first
// KEPT:  func.func @copy
func.func @copy(%x: !tile.tensor<8x64xfp32>) attributes {kind = "vector", sync = "complete"} {
  %t = tile.make : !tile.buf<8x64xfp32, Vec, ND>
  tile.load %t, %x, [0, 0]
  tile.store %x, %t, [0, 0]
  func.return
}
