"""The adversarial detectors of Vaccari, Carlevaro, Narteni, Cambiaso and Mongelli (IEEE Access 10, 2022)."""
