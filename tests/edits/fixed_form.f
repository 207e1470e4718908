      PROGRAM FIXED
      REAL*8 DENSITY(256), PRESSURE(256), ENERGY(256), WEIGHTS(256)
      INTEGER I
      DENSITY = 2
      PRESSURE = 1
      WEIGHTS = 3
C$OMP TARGET TEAMS DISTRIBUTE PARALLEL DO
C     THE ARRAYS
C$OMP+ MAP(TOFROM: DENSITY, PRESSURE, ENERGY, WEIGHTS)
      DO I = 1, 256
        PRESSURE(I) = PRESSURE(I) + DENSITY(I)
        ENERGY(I) = WEIGHTS(I)
      END DO
!$omp target teams distribute parallel do map(tofrom: pressure, energy)
      DO I = 1, 256
        ENERGY(I) = ENERGY(I) + PRESSURE(I)
      END DO
      PRINT *, SUM(PRESSURE), SUM(ENERGY)
      END
=====
C$OMP+ MAP(TO: DENSITY) MAP(TOFROM: PRESSURE) MAP(FROM: ENERGY)
C$OMP& MAP(TO: WEIGHTS)
!$omp target teams distribute parallel do map(to: pressure)             &
!$omp& map(tofrom: energy)
