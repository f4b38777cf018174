// RUN: pypto-opt %s -t pto-isa | filecheck %s

// CHECK: void exits_kernel(
interp.program @exits(%out: !tile.tensor<4xint64>, %n: index, %step: index) kind = vector {
  system.core vector {
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    // CHECK: {{^ +}}int64_t found = 0;
    %found = system.scope -> (index) {
      // CHECK: {{^ +}}for (int64_t i = 0; step > 0 ? i < n : i > n; i += step) {
      %x, %y = system.for %i = %zero to %n step %step carry(%a = %zero, %b = %one) {
        %0 = arith.subi %a, %i : index
        %1 = arith.subi %b, %0 : index
        // CHECK: {{^ +}}if (b - (a - i) > n) {
        %2 = arith.cmpi sgt, %1, %n : index
        system.if %2 {
          // CHECK: {{^ +}}found = a;
          // CHECK-NEXT: goto vector_done;
          system.leave %a
        }
        %3 = arith.cmpi eq, %a, %n : index
        system.if %3 {
          // CHECK: {{^ +}}break;
          system.break %a, %b
        }
        // CHECK: {{^ +}}const auto next_b = a;
        // CHECK-NEXT: a = b;
        // CHECK-NEXT: b = next_b;
        system.yield %b, %a
      }
      system.yield %y
    }
    // CHECK: {{^ +}}vector_done:;
    // CHECK: {{^ +}}out[0] = static_cast<int64_t>(static_cast<int64_t>(1) << found);
    %4 = arith.shli %one, %found : index
    interp.issue S tile.setval %out, 0, %4
  }
}
