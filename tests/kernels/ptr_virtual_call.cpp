// expect: unattached-pointer
// subject: shape
// llvm: 14 15 16 17 18 19 21 22
// builds: 14 15 16 17 18 19 21 22
// severity: error
// says: virtual call on `shape`
// help: construct the object inside a kernel
// edit: sides = shape->sides(); => { Shape own; sides = (&own)->sides() + shape->Shape::sides() - 4; }
// why: A mapped object still has the host's table of virtual functions.
struct Shape {
  virtual int sides() { return 4; }
};

int main() {
  Shape *shape = new Shape;
  int sides;
#pragma omp target map(to: shape[0:1]) map(from: sides) // HERE
  sides = shape->sides(); // ACCESS
  return sides != 4;
}
